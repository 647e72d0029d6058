"""Problems with constraints, an ℓ1 penalty or custom terms, solved as a few ordinary ones."""
