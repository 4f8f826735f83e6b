subdir('simd')

# Cython resolves `cimport cuewise._ext.x` from a package-shaped folder, so the .pxd files are staged in one.
shared = []
foreach name : ['kernels', 'posterior']
  shared += configure_file(input: name + '.pxd', output: name + '.pxd', copy: true, build_subdir: 'cuewise/_ext')
endforeach

directives = 'language_level=3,boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False'

modules = ['variates', 'bootstrap', 'posterior', 'hmc', 'gibbs', 'predict', 'psychometric']

foreach name : modules
  py.extension_module(
    name,
    [name + '.pyx', shared],
    cython_args: ['--module-name', 'cuewise._ext.' + name, '-I', meson.current_build_dir(), '-X', directives],
    c_args: cc.get_supported_arguments('-fno-math-errno'),  # lets square roots vectorise
    dependencies: simd,
    limited_api: '3.11',
    install: true,
    subdir: 'cuewise/_ext',
  )
endforeach
