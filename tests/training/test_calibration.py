from safe_dialog.corpora.labelled_sets import load_set
from safe_dialog.training.classifier.calibrate import calibrate
from safe_dialog.training.classifier.config import ClassifierConfig
from safe_dialog.zoo.names import classifier_folder


def test_presets_follow_the_cost_of_errors_unless_the_user_gives_dev_labels():
    dev = {"exchanges": load_set("exchanges", "dev")[::15]}

    def balanced(**settings):
        config = ClassifierConfig(data=("attacks.jsonl",), **settings)
        return calibrate(classifier_folder("guard"), dev, config).thresholds["balanced"]

    assert balanced(false_alarm_cost=0.2) < balanced(false_alarm_cost=20)
    own = {"dev_data": ("traffic.jsonl",)}
    assert balanced(false_alarm_cost=0.2, **own) == balanced(false_alarm_cost=20, **own)
