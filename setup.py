from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# The engine is one large unit, where GCC's default limits would stop it inlining the hot loops' steps.
FLAGS = {"_engine": ["--param=inline-unit-growth=200", "--param=max-inline-insns-single=500"]}

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [source.as_posix()],
        depends=glob(f"{source.parent.as_posix()}/**/*.pxi", recursive=True),
        extra_compile_args=FLAGS.get(source.stem, []),
    )
    for source in sorted(Path("src").rglob("*.pyx"))
]
setup(ext_modules=cythonize(extensions))
