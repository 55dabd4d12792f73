from safe_dialog.cli.main import main

raise SystemExit(main())
