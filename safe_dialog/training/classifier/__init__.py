"""Train an offence and stance classifier. All but `config` needs torch."""
