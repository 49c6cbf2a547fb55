from syncer.cli import main

main(prog_name="syncer")
