"""What tests share: trees, commands, faults, and the checks of the promises."""
