"""Problems whose terms are on any linear function of the model, and the ℓ1 penalty."""
