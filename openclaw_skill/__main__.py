from openclaw_skill.cli import main

main()
