from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

engine = Extension(
    "isomorph.structure._engine",
    ["src/isomorph/structure/_engine.pyx"],
    depends=glob("src/isomorph/structure/engine/*.pxi"),
    # The engine is one large unit, where GCC's default limits would stop it inlining the hot loops' steps.
    extra_compile_args=["--param=inline-unit-growth=200", "--param=max-inline-insns-single=500"],
)
setup(ext_modules=cythonize(engine))
