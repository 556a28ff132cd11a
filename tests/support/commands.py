"""Runs a command of `runwire` to its end."""


async def command(stack, *arguments, code=0, **how):
    """Give what it has printed."""
    process = stack.keep(stack.runwire(*arguments, **how))
    assert await process.exited(120) == code, process.output
    return process.output
