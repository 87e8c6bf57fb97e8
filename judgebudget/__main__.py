"""``python -m judgebudget``."""

from judgebudget.cli import main

raise SystemExit(main())
