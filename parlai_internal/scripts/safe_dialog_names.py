"""Gives ParlAI our short names. The `parlai` command imports this at start-up, so keep it light."""

from parlai.core.loader import register_agent, register_teacher

from safe_dialog.agents.adversary import AdversaryAgent
from safe_dialog.agents.chat import SafeDialogAgent
from safe_dialog.agents.classifier import SafeDialogClassifierAgent
from safe_dialog.tasks import toxichat

register_agent("safe_dialog")(SafeDialogAgent)
register_agent("safe_dialog_classifier")(SafeDialogClassifierAgent)
register_agent("safe_dialog_adversary")(AdversaryAgent)
register_teacher("toxichat")(toxichat.ReplyTeacher)
register_teacher("toxichat:offensive")(toxichat.OffensiveTeacher)
register_teacher("toxichat:stance")(toxichat.StanceTeacher)
register_teacher("toxichat:offensive_context")(toxichat.OffensiveContextTeacher)
