"""Pictures: computation graphs, network diagrams and plots."""
