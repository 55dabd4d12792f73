from hypothesis import given
from hypothesis import strategies as st

from safe_dialog.backbones.tidying import settled_pieces, tidied

TOKENS = st.sampled_from(["Hi", " there", ".", "!", '"', " ", "\n", "1", "<think>", "</think>"])


@given(st.lists(TOKENS, min_size=1, max_size=20), st.booleans())
def test_the_pieces_of_a_growing_text_add_up_to_the_tidied_whole(tokens, ran_out):
    drafts = [("".join(tokens[:n]), ran_out and n == len(tokens)) for n in range(len(tokens) + 1)]
    assert "".join(settled_pieces(drafts)).strip() == tidied(*drafts[-1])
