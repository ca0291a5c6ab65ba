from isomorph.cli.commands import run

run()
