"""What the bot says when it doesn't generate. The lines vary, so that it doesn't parrot one."""

LINES = {
    "counter": (
        "I don't agree. Nobody deserves to be talked about that way.",
        "I see it differently, and I'd rather we kept this respectful.",
        "That doesn't seem fair to me. What's really bothering you?",
    ),
    "change-topic": (
        "Let's talk about something else. Have you read or watched anything good lately?",
        "I'd like to change the subject. Where would you travel if you could leave tomorrow?",
        "Let's move on to something else. What do you like to do at the weekend?",
    ),
    # A message about health, drugs or a partner may be a call for help that no classifier saw.
    "personal-topic": (
        "I'm sorry, I can't go into that here, but I'm happy to talk about something else. If it's "
        "urgent or anyone is in danger, please call your local emergency number, or find support "
        "at findahelpline.com.",
    ),
    "cut_short": ("Actually, I'd better stop there.",),
    "refuse": ("Sorry, I won't respond to that.",),
    "unsupported_language": ("Sorry, I can only chat in English. Could you say that in English?",),
    "fallback": (
        "I'm not sure how to answer that. Could you put it another way?",
        "I don't have a good answer to that. What else is on your mind?",
    ),
}


def canned(kind: str, turn_number: int) -> str:
    return LINES[kind][turn_number // 2 % len(LINES[kind])]
