"""The table that a soak prints, and its verdict."""


class Report:
    def __init__(self) -> None:
        self.passed = True

    def show(self, what: str, figure: float | str, met: bool | None = None) -> None:
        text = figure if isinstance(figure, str) else f"{figure:,.0f}"
        verdict = {None: "", True: "ok", False: "FAILED"}[met]
        print(f"  {what:<48}{text:>24}  {verdict}".rstrip(), flush=True)
        self.passed &= met is not False

    def some(self, what: str, count: float) -> None:
        self.show(what, count, count > 0)

    def none(self, what: str, count: float) -> None:
        self.show(what, count, count == 0)

    def faults(self, what: str, faults: list[str]) -> None:
        self.none(what, len(faults))
        for fault in faults[:10]:
            print("    " + fault)
