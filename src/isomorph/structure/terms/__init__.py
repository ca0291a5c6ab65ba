"""Operations on terms: walking, rewriting, substitution and sharing."""
