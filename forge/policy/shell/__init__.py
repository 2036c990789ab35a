"""What a shell line would run and touch.

tree-sitter gives the line's structure (`syntax`), and every word is read again from its source
text (`words`). Wherever the two disagree, or bash could do something that the text does not
show, the result is a doubt, and a line with a doubt is never simply allowed.
"""
