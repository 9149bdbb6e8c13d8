from experiments.api_reference import PAGE, render_page


def test_the_api_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == render_page(), "python -m experiments.api_reference"
