"""Code shared by the estimators: summarising, labelling and painting pixels."""
