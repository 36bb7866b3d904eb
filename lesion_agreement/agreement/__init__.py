"""How far annotators agree, and which masks and images deserve a second look."""
