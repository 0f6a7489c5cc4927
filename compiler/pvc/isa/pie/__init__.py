"""Kernels for the ESP32-S3's vector unit, which Espressif calls PIE."""
