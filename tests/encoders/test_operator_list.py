from docs.make_operator_list import PAGE, current_page
from encoders.operators.table import OPERATORS


def test_the_manual_lists_the_table_of_operators():
    page = PAGE.read_text()
    assert page == current_page(), "run: python docs/make_operator_list.py"
    assert all(name in page for name in OPERATORS)
