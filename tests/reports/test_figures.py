from base64 import b64encode

from matplotlib.figure import Figure

from lesion_agreement.reports.figures import house_style, save_figure


def test_a_name_that_is_bad_mathtext_is_drawn_and_saved_both_ways(tmp_path):
    name = r"$\oops_$"
    with house_style():
        figure = Figure(figsize=(2, 2))
        axes = figure.subplots()
        axes.bar([name, f"{name} too"], [1, 2], label=name)
        axes.legend(title=name)
    tag = save_figure(figure, tmp_path / "figures" / "at_0.5", alt='"quoted"')
    assert b64encode((tmp_path / "figures" / "at_0.5.png").read_bytes()).decode() in tag
    assert 'alt="&#34;quoted&#34;"' in tag
    pdf = (tmp_path / "figures" / "at_0.5.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
