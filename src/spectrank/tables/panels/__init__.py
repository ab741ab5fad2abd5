"""Panels in long form, in wide form or with time across, as one table for the models."""
