"""A PlatformIO project for an ESP32 camera board."""
