PYTHON ?= python3
VENV ?= .venv
RELEASE ?= 8f4d5bd
BIN := $(VENV)/bin
# The editable install recompiles on import, and needs ninja and Cython on PATH for that.
export PATH := $(abspath $(BIN)):$(PATH)

# The benchmarks' folders are packages, as in `python -m speed.fits`.
export PYTHONPATH := $(CURDIR)/benchmarks

.PHONY: demo test quick lint docs test-docs wheel test-wheel wheels test-wheels sanitize peers bench bench-quick bench-release validate reseed setup

demo: $(VENV)/installed
	$(BIN)/cuewise demo --out build/demo --force

test: setup
	$(BIN)/pytest -q -n 2

quick: setup
	$(BIN)/pytest -q -n 2 -m 'not slow' -k 'not avx2 and not baseline'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude '*.md' .
	$(BIN)/cython-lint $$(find _ext -name '*.pyx' -o -name '*.pxd')
	MESONPY_EDITABLE_SKIP=$$(echo $(CURDIR)/build/cp3*) PYTHONPATH=src $(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# This runs every sample. The pages of published studies run only if CUEWISE_DATA is set.
docs: setup
	rm -rf build/docs
	$(BIN)/sphinx-build -q -W --keep-going -j 2 docs build/docs

# It needs chromium.
test-docs: docs
	CUEWISE_MANUAL=build/docs CUEWISE_NEEDS_BROWSER=1 $(BIN)/pytest -q -n 2 tests/test_manual.py

# The sdist holds committed files only, and the wheel is built from the sdist.
wheel: $(VENV)/installed
	$(BIN)/pip install -q abi3audit auditwheel build patchelf twine
	rm -rf dist
	$(BIN)/python -m build --outdir dist/built .
	$(BIN)/auditwheel repair --wheel-dir dist dist/built/*.whl
	mv dist/built/*.tar.gz dist && rm -r dist/built
	$(BIN)/abi3audit --strict dist/*.whl
	$(BIN)/twine check --strict dist/*

test-wheel: wheel
	.ci/test-wheel 3.11 lowest
	.ci/test-wheel 3.11 newest
	.ci/test-wheel 3.12 newest
	.ci/test-wheel 3.13 newest

# Every platform's wheel, cross-built on Linux. It needs micromamba.
wheels:
	rm -rf dist build/wheels
	$(PYTHON) -m venv build/wheels/tools
	build/wheels/tools/bin/pip install -q -r .ci/wheels/requirements.txt
	export PATH=$(CURDIR)/build/wheels/tools/bin:$$PATH && python -m build --sdist --no-isolation && \
		python .ci/wheels/build.py dist/*.tar.gz build/wheels dist $(PLATFORMS) && \
		abi3audit --strict dist/*.whl && twine check --strict dist/* && python .ci/wheels/inspect_wheels.py dist/*.whl

# After `make wheels`. It needs Debian's wine and qemu-user, and takes over an hour. Arm has only one instruction set,
# and QEMU itself crashes when a forked child starts a thread.
test-wheels: $(VENV)/installed
	.ci/wheels/emulate win-64
	.ci/wheels/emulate linux-aarch64 -n 2 -k 'not avx2 and not baseline and not after_a_fork'

# Linux and GCC only. Python itself frees little at exit, so leaks are sought by repeating fits instead.
sanitize: setup
	$(PYTHON) -m venv .venv-sanitize
	CFLAGS=-fno-sanitize-recover=all .venv-sanitize/bin/pip install -q '.[test]' \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false -Csetup-args=-Ddebug=true
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc .venv-sanitize/bin/pytest -q -n 2 -m 'not slow' \
		tests/test_random.py tests/test_reliability.py tests/test_stress.py tests/logistic tests/sampling tests/cues \
		tests/psychometric tests/learning/test_drift.py
	$(BIN)/python -m robustness.leak_check

validate: setup
	$(BIN)/python benchmarks/validate.py $(TABLES)

# The statistical tests under twenty other seeds. One that fails often passes by luck.
reseed: setup
	status=0; for seed in $$(seq 20); do $(BIN)/pytest -q -n 2 --reseed $$seed || status=1; done; exit $$status

peers:
	test -x .venv-bench/bin/python || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q -r benchmarks/peers/requirements.txt .

bench: peers
	.venv-bench/bin/python benchmarks/bench.py $(TABLES)

bench-quick: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m speed.fits

bench-release: $(VENV)/installed
	$(PYTHON) -m venv .venv-release
	.venv-release/bin/pip install -q 'git+file://localhost$(CURDIR)@$(RELEASE)'
	$(BIN)/python -m speed.against_release $(CURDIR)/.venv-release/bin/python

setup: $(VENV)/tools

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q meson-python meson ninja cython scipy
	$(BIN)/pip install -q --no-build-isolation --editable '.[plot]'
	touch $@

$(VENV)/tools: $(VENV)/installed
	$(BIN)/pip install -q 'setuptools>=70.1'  # with no isolation, this builds odfpy, which has no wheel
	$(BIN)/pip install -q --no-build-isolation --editable '.[test,lint,docs,validate]'
	touch $@
