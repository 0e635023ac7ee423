import plugboost as pb


def test_loss():
    pb.testing.check_loss("newsvendor")


def test_learner():
    pb.testing.check_learner("seasonal")


def test_line_searcher():
    pb.testing.check_line_searcher("backtracking")


def test_metric():
    pb.testing.check_metric("fill_rate")
