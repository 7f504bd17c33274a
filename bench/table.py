def report(what: str, measured: str, target: str = "", met: bool = True) -> None:
    """Prints one row of a Markdown table, as cachex_bench does."""
    print(f"| {what} | {measured} | {target}{'' if met else ': **missed**'} |", flush=True)
