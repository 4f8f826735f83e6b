project(
  'cuewise',
  'c',
  'cython',
  version: '0.2.0',
  meson_version: '>=1.10',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

py = import('python').find_installation(pure: false)
if meson.get_compiler('c').get_id() == 'msvc'
  error('cuewise uses the vector extensions of GCC and Clang. On Windows, set CC=clang-cl.')
endif

subdir('_ext')

install_subdir('src/cuewise', install_dir: py.get_install_dir(), exclude_directories: ['__pycache__'])
