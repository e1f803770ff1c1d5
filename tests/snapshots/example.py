"""A few rounds in which an agent looks into a wrong invoice total."""

from tests.core.dialects import Use

TASK = "The invoice total is a cent too low. Fix it."

SOURCE = '''\
"""Invoice totals."""
from decimal import Decimal

from shop.regions import lookup_regional_surcharge


def line_total(line):
    return round(line.unit_price * line.quantity, 2)


def invoice_total(invoice):
    net = sum(line_total(line) for line in invoice.lines)
    tax = sum(line_total(line) * line.tax_rate for line in invoice.lines)
    return net + round(tax, 2) + lookup_regional_surcharge(invoice)


def refund_total(invoice, returned):
    return sum(line_total(line) + line.unit_price * line.tax_rate for line in returned)
'''

FAILURE = """\
tests/test_invoice.py ..F.
    def test_half_cents_round_up():
        invoice = make_invoice(price="0.125", quantity=1)
>       assert invoice_total(invoice) == Decimal("0.13")
E       AssertionError: assert Decimal('0.12') == Decimal('0.13')
FAILED tests/test_invoice.py::test_half_cents_round_up
1 failed, 3 passed in 0.04s
"""

_STEPS = [f"[{number}/60] Rendering invoice {1000 + number}" for number in range(1, 61)]
BUILD_LOG = "\n".join([*_STEPS[:30], "error: invoice 1030 has no currency", *_STEPS[30:], "Rendered 59 of 60."])

READ = Use("call_read", SOURCE, "text", "read_file", {"path": "shop/invoice.py"})
TEST = Use("call_test", FAILURE, "error", "bash", {"command": "pytest -q"})
BUILD = Use("call_build", BUILD_LOG, "text", "bash", {"command": "make invoices"})
SCREENSHOT = Use("call_shot", "The invoice page.", "image", "screenshot", {"url": "/invoices/1030"})
STATUS = Use("call_status", "nothing to commit", "text", "bash", {"command": "git status"})


def conversation(dialect, *old):
    """One round with the `old` calls, and a short one after it, since the newest is never folded."""
    return [dialect.user(TASK), *dialect.round(*old, text="I'll take a look."), *dialect.round(STATUS)]
