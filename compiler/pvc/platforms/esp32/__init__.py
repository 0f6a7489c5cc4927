"""Firmware for an ESP32 board, as a project of Arduino's or of ESP-IDF's."""
