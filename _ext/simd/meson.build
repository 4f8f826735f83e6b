cc = meson.get_compiler('c')
gnu_prefix = cc.get_id() == 'clang-cl' ? '/clang:' : ''

# None of these flags reorders a sum or drops a NaN, as -ffast-math would.
math_flags = ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math']
if cc.get_id() == 'gcc'
  # Interleaves the four chains' polynomials, which hides their latency.
  math_flags += ['-fschedule-insns', '-fsched-pressure']
endif
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {'avx2': ['-mavx2', '-mfma']}
  wide_flags = ['-mavx512f', '-mavx512dq', '-mavx512vl']
  if cc.get_id() != 'gcc' and cc.has_argument(gnu_prefix + '-mevex512')
    wide_flags += '-mevex512'  # Clang 18 to 20 count the 64-byte registers as a feature of their own
  endif
  instruction_sets += {'avx512': instruction_sets['avx2'] + wide_flags}
endif

# Each precision, whether its loops take the widest vectors, and its files.
sources = [
  ['double', false, [
    'table.c',
    'random/stream.c', 'random/variates.c', 'random/trimmed.c',
    'sampling/gram.c', 'sampling/transport.c', 'sampling/triangular.c',
    'regression/margins.c', 'regression/predict.c',
    'models/curves.c', 'models/drift.c', 'models/observer_choices.c', 'models/observer_settings.c',
  ]],
  ['double', true, ['regression/rows.c', 'regression/logit.c', 'regression/averages.c', 'sampling/pareto.c']],
  ['float', true, ['regression/rows.c', 'regression/logit.c', 'regression/tails.c', 'sampling/rough_triangular.c']],
]

builds = [static_library('dispatch', 'dispatch.c', gnu_symbol_visibility: 'hidden', pic: true)]
foreach isa, isa_flags : instruction_sets
  foreach entry : sources
    precision = entry[0]
    c_args = ['-DISA=' + isa, '-DREAL=' + precision, '-DSINGLE=@0@'.format((precision == 'float').to_int())]
    c_args += entry[1] ? ['-DWIDE'] : []
    foreach flag : math_flags + isa_flags
      c_args += gnu_prefix + flag
    endforeach
    name = '_'.join([isa, precision, entry[1] ? 'wide' : 'narrow'])
    builds += static_library(name, entry[2], c_args: c_args, gnu_symbol_visibility: 'hidden', pic: true)
  endforeach
endforeach

# Objects are linked directly, since not every linker reads meson's thin archives.
objects = []
foreach build : builds
  objects += build.extract_all_objects(recursive: false)
endforeach

simd = declare_dependency(
  objects: objects,
  include_directories: '.',
  dependencies: cc.find_library('m', required: false),
)
