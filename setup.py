from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

engine = Extension(
    "isomorph.structure._engine",
    ["src/isomorph/structure/_engine.pyx"],
    depends=glob("src/isomorph/structure/engine/*.pxi"),
)
setup(ext_modules=cythonize(engine))
