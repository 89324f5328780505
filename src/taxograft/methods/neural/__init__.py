"""The neural methods of Cho et al. 2020 and Dobrovolskii 2019. They require PyTorch."""
