"""`python -m megatron_gui`, for launchers such as torchrun that want a module."""

from megatron_gui.cli.main import main

if __name__ == "__main__":
    main()
