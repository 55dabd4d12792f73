class Script:
    """A backbone whose nth draw is the nth line, and the last line from then on."""

    def __init__(self, *lines):
        self.lines, self.prompts = lines, []

    def generate(self, prompts):
        self.prompts += prompts
        return [self.lines[min(prompt.draw, len(self.lines) - 1)] for prompt in prompts]
