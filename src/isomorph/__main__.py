from isomorph.cli._main import run

run()
