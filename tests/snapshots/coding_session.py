"""A made-up coding session, the same on every run: an agent works through faults in a shop's billing code."""

import random
from itertools import count
from typing import NamedTuple

from tests.core.dialects import Use

_LINES_BY_MODULE = {"invoices": 240, "taxes": 60, "refunds": 130, "coupons": 30, "ledger": 420, "shipping": 90}
_VERBS = ("load", "round", "apply", "merge", "check", "split", "format", "convert")
_NOUNS = ("total", "rate", "discount", "balance", "currency", "address", "period", "credit", "fee", "quantity")


class Step(NamedTuple):
    """One answer of the model. One without calls ends its turn, and the user then says `prompt`."""

    uses: list[Use]
    said: str | None = None
    prompt: str | None = None


def coding_session(seed=7):
    return list(_Agent(random.Random(seed)).work())


class _Agent:
    def __init__(self, rng):
        self.rng = rng
        self.ids = count(1)
        self.files = {module: self.source(module, lines) for module, lines in _LINES_BY_MODULE.items()}

    def work(self):
        yield Step([self.listing(), self.readme()], "I'll look around first.")
        for module in ("invoices", "taxes", "ledger", "refunds", "coupons", "invoices", "shipping", "taxes"):
            yield from self.mend(module)
            yield Step([], f"The tests of {module}.py pass now.", "Good. Take the next ticket.")

    def mend(self, module):
        rng = self.rng
        other = rng.choice([name for name in self.files if name != module])
        yield Step([self.ticket(module)])
        yield Step([self.tests(module, failures=rng.randint(1, 4))], "First I'll reproduce it.")
        yield Step([self.fixtures(module)])
        yield Step([self.search(rng.choice(_NOUNS))])
        yield Step([self.read(module), self.read(other)] if rng.random() < 0.5 else [self.read(module)])
        if rng.random() < 0.4:
            yield Step([self.job_log(module)], "The nightly job may show which input does it.")
        for failures in reversed(range(rng.randint(1, 3))):
            yield Step([self.edit(module)], "This rounds too early.")
            yield Step([self.tests(module, failures)])
            if failures and rng.random() < 0.5:
                yield Step([self.read(module)], "I'll read it again.")
        yield Step([self.use("bash", {"command": "git status --short"}, f" M shop/{module}.py")])

    def use(self, tool, arguments, text, kind="text"):
        return Use(f"call_{next(self.ids)}", text, kind, tool, arguments)

    def name(self):
        return f"{self.rng.choice(_VERBS)}_{self.rng.choice(_NOUNS)}"

    def source(self, module, length):
        lines = [f'"""The {module} of an order."""', "from decimal import Decimal", ""]
        while len(lines) < length:
            first, second = self.rng.sample(_NOUNS, 2)
            lines += [
                f"def {self.name()}_for_{module}(order, {first}):",
                f"    {second} = {self.name()}(order.{first}_{second}, {first})",
                f"    if {second} > Decimal({self.rng.randint(1, 999)}):",
                f'        raise {second.title()}Error(f"{second} of {{order.number}} is too large")',
                f"    return round({second} * {first} / {self.rng.randint(2, 9999)}, 2)",
                "",
            ]
        return lines

    def listing(self):
        paths = [f"{folder}{module}.py" for folder in ("shop/", "tests/test_") for module in self.files]
        return self.use("bash", {"command": "git ls-files"}, "\n".join(["README.md", *paths]))

    def readme(self):
        rules = (f"- Always call `{self.name()}` before the {noun} of an order is stored." for noun in _NOUNS * 3)
        return self.use("read_file", {"path": "README.md"}, "\n".join(["# Billing", *rules]))

    def ticket(self, module):
        orders = (f"Order {self.rng.randint(1000, 9999)} has a {noun} that is off by a cent." for noun in _NOUNS)
        return self.use("next_ticket", {"queue": "billing"}, "\n".join([f"Wrong amounts in {module}", *orders]))

    def read(self, module):
        numbered = (f"{number:>4}\t{line}" for number, line in enumerate(self.files[module], 1))
        return self.use("read_file", {"path": f"shop/{module}.py"}, "\n".join(numbered))

    def fixtures(self, module):
        """A short file that is never edited. Such code stays in use for longest."""
        lines = self.source(f"{module}_tests", self.rng.randint(10, 30))
        return self.use("read_file", {"path": f"tests/{module}_fixtures.py"}, "\n".join(lines))

    def search(self, noun):
        hits = [
            f"shop/{module}.py:{number}:{line}"
            for module, lines in self.files.items()
            for number, line in enumerate(lines, 1)
            if f"_{noun}(" in line
        ]
        return self.use("grep", {"pattern": rf"_{noun}\(", "path": "shop"}, "\n".join(hits))

    def edit(self, module):
        lines = self.files[module]
        index = self.rng.choice([index for index, line in enumerate(lines) if "return round(" in line])
        old, lines[index] = lines[index], lines[index].replace("round(", "to_cents(").replace(", 2)", ")")
        arguments = {"path": f"shop/{module}.py", "old": old, "new": lines[index]}
        return self.use("edit_file", arguments, f"Changed line {index + 1} of shop/{module}.py.")

    def tests(self, module, failures):
        passes = self.rng.randint(8, 40)
        lines = [f"tests/test_{module}.py::test_{self.name()} PASSED" for _ in range(passes)]
        for _ in range(failures):
            cents = self.rng.randint(10, 98)
            lines += [
                f"FAILED tests/test_{module}.py::test_{self.name()}",
                f"E   AssertionError: assert Decimal('4.{cents}') == Decimal('4.{cents + 1}')",
            ]
        lines.append(f"{failures} failed, {passes} passed" if failures else f"{passes} passed")
        command = {"command": f"pytest -v tests/test_{module}.py"}
        return self.use("bash", command, "\n".join(lines), "error" if failures else "text")

    def job_log(self, module):
        """Long enough to be cut on arrival."""
        lines = [
            f"02:{second // 60:02}:{second % 60:02} INFO {self.name()} order {self.rng.randint(1000, 9999)} is done"
            for second in range(self.rng.randint(500, 800))
        ]
        lines[len(lines) // 2] = f"ERROR {self.name()} raised InvalidOperation in shop/{module}.py"
        return self.use("bash", {"command": f"python -m shop.nightly --only {module}"}, "\n".join(lines))
