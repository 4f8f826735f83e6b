subdir('simd')

# Cython resolves `cimport cuewise._ext.x` from a package-shaped folder, so the .pxd files are staged in one.
shared = []
foreach path : ['kernels.pxd', 'sampling/density.pxd', 'sampling/metric.pxd', 'sampling/hierarchy.pxd']
  shared += configure_file(input: path, output: '@PLAINNAME@', copy: true, build_subdir: 'cuewise/_ext')
endforeach

directives = 'language_level=3,boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False'

modules = [
  'variates',
  'bootstrap',
  'gibbs',
  'sampling/density',
  'sampling/metric',
  'sampling/hmc',
  'sampling/pairs',
  'sampling/mapped',
  'sampling/hierarchy',
  'sampling/tails',
  'models/regression',
  'models/curves',
  'models/drift',
  'models/margins',
  'models/observers',
  'models/predict',
  'models/psychometric',
]

foreach path : modules
  name = path.split('/')[-1]
  py.extension_module(
    name,
    [path + '.pyx', shared],
    cython_args: ['--module-name', 'cuewise._ext.' + name, '-I', meson.current_build_dir(), '-X', directives],
    c_args: cc.get_supported_arguments('-fno-math-errno'),  # lets square roots vectorise
    dependencies: simd,
    include_directories: ['sampling', 'models'],
    limited_api: '3.11',
    install: true,
    subdir: 'cuewise/_ext',
  )
endforeach
