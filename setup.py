from Cython.Build import cythonize
from setuptools import Extension, setup

setup(ext_modules=cythonize(Extension("isomorph.structure._engine", ["src/isomorph/structure/_engine.pyx"])))
