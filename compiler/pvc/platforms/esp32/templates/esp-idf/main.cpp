// The firmware's task and serial port. Made by pvc; your own code goes in robot.cpp.
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "pvc_firmware.h"
#include "sdkconfig.h"
#if CONFIG_ESP_CONSOLE_USB_SERIAL_JTAG
#include "driver/usb_serial_jtag.h"
#include "driver/usb_serial_jtag_vfs.h"
#else
#include "driver/uart.h"
#include "driver/uart_vfs.h"
#endif

// sdkconfig.defaults sets all these, but only in a new configuration.
#if CONFIG_FREERTOS_HZ != 1000
#error "the firmware needs CONFIG_FREERTOS_HZ=1000; set it in menuconfig"
#endif
#if CONFIG_ESP_TASK_WDT_CHECK_IDLE_TASK_CPU1
#error "the loop may keep core 1 busy; turn CONFIG_ESP_TASK_WDT_CHECK_IDLE_TASK_CPU1 off"
#endif
#if PVC_HAS_PSRAM && !CONFIG_SPIRAM
#error "this board's budgets count on its PSRAM; turn CONFIG_SPIRAM on"
#endif

// The SDK's log goes through the same driver as the firmware's lines, and so stays out of them.
#if CONFIG_ESP_CONSOLE_USB_SERIAL_JTAG
void pvc_serial_start(uint32_t) {
    usb_serial_jtag_driver_config_t config = {};
    config.tx_buffer_size = config.rx_buffer_size = PVC_SERIAL_BUFFER_BYTES;
    usb_serial_jtag_driver_install(&config);
    usb_serial_jtag_vfs_use_driver();
}

int pvc_serial_read() {
    uint8_t byte;
    return usb_serial_jtag_read_bytes(&byte, 1, 0) == 1 ? byte : -1;
}

// Text that no computer reads is dropped, so that the robot drives on without one.
void pvc_serial_write(const void *bytes, size_t count) {
    const uint32_t patience_ms = usb_serial_jtag_is_connected() ? 3 : 0;
    usb_serial_jtag_write_bytes(bytes, count, pdMS_TO_TICKS(patience_ms));
}
#else
void pvc_serial_start(uint32_t baud) {
    uart_driver_install(UART_NUM_0, PVC_SERIAL_BUFFER_BYTES, PVC_SERIAL_BUFFER_BYTES, 0, NULL, 0);
    uart_set_baudrate(UART_NUM_0, baud);
    uart_vfs_dev_use_driver(UART_NUM_0);
}

int pvc_serial_read() {
    uint8_t byte;
    return uart_read_bytes(UART_NUM_0, &byte, 1, 0) == 1 ? byte : -1;
}

void pvc_serial_write(const void *bytes, size_t count) {
    uart_write_bytes(UART_NUM_0, bytes, count);
}
#endif

static void drive(void *) {
    pvc_firmware_start();
    for (;;) pvc_firmware_turn();
}

// Like Arduino's loop: on core 1, at the lowest priority.
extern "C" void app_main() {
    const uint32_t stack_bytes = 8192;
    xTaskCreatePinnedToCore(drive, "pvc loop", stack_bytes, NULL, 1, NULL, 1);
}
