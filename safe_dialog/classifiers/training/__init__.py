"""Training. All but `config` needs torch, so scoring never imports the rest."""
