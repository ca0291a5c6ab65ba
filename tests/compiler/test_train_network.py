from examples import train_network


def test_the_network_learns(capsys):
    assert train_network.train() > 0.95
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 4
