// The LEDs, and commands for a motor controller. Made by pvc.
#include "driver/gpio.h"
#include "driver/ledc.h"
#include "pvc_firmware.h"
#if PVC_COMMANDS
#include "driver/uart.h"
#include "pvc_command.h"
#endif

namespace {

// The camera's clock has timer 0 and channel 0 of this group.
const ledc_mode_t LAMP_GROUP = LEDC_LOW_SPEED_MODE;
const ledc_timer_t LAMP_TIMER = LEDC_TIMER_1;
const ledc_channel_t LAMP_CHANNEL = LEDC_CHANNEL_2;
const uint32_t LAMP_HZ = 40000;  // several pulses to a row of the sensor, so no bands

void start_lamp() {
    ledc_timer_config_t timer = {};
    timer.speed_mode = LAMP_GROUP;
    timer.duty_resolution = LEDC_TIMER_8_BIT;
    timer.timer_num = LAMP_TIMER;
    timer.freq_hz = LAMP_HZ;
    ledc_timer_config(&timer);
    ledc_channel_config_t channel = {};
    channel.gpio_num = PVC_PIN_LAMP;
    channel.speed_mode = LAMP_GROUP;
    channel.channel = LAMP_CHANNEL;
    channel.timer_sel = LAMP_TIMER;
    ledc_channel_config(&channel);
    pvc_lamp(PVC_LAMP);
}

void light_status(bool lit) {
    if (PVC_PIN_STATUS >= 0)
        gpio_set_level((gpio_num_t)PVC_PIN_STATUS, lit != PVC_STATUS_LOW_IS_LIT);
}

#if PVC_COMMANDS
const uart_port_t COMMAND_PORT = UART_NUM_1;
const int UNUSED_RECEIVE_BYTES = 256;  // the driver insists on more than its FIFO holds

void start_commands() {
    uart_config_t config = {};
    config.baud_rate = PVC_COMMAND_BAUD;
    config.data_bits = UART_DATA_8_BITS;
    config.stop_bits = UART_STOP_BITS_1;
    uart_driver_install(COMMAND_PORT, UNUSED_RECEIVE_BYTES, 0, 0, NULL, 0);
    uart_param_config(COMMAND_PORT, &config);
    uart_set_pin(COMMAND_PORT, PVC_PIN_COMMANDS, UART_PIN_NO_CHANGE, UART_PIN_NO_CHANGE,
                 UART_PIN_NO_CHANGE);
}

void send_command(const pvc_steering &steering) {
    uint8_t message[PVC_COMMAND_BYTES];
    pvc_command_encode(message, steering.command, steering.confidence, steering.offset);
    uart_write_bytes(COMMAND_PORT, message, sizeof message);
}
#endif

}  // namespace

void pvc_lamp(uint8_t brightness) {
    if (PVC_PIN_LAMP < 0) return;
    ledc_set_duty(LAMP_GROUP, LAMP_CHANNEL, brightness == 255 ? 256 : brightness);  // 256 is steady
    ledc_update_duty(LAMP_GROUP, LAMP_CHANNEL);
}

void pvc_pins_start() {
    if (PVC_PIN_LAMP >= 0) start_lamp();
    if (PVC_PIN_STATUS >= 0) {
        gpio_reset_pin((gpio_num_t)PVC_PIN_STATUS);
        gpio_set_direction((gpio_num_t)PVC_PIN_STATUS, GPIO_MODE_OUTPUT);
    }
    light_status(false);
#if PVC_COMMANDS
    start_commands();
#endif
}

// The status LED is steady while all is well, and blinks otherwise.
void pvc_pins_show(const pvc_step &step) {
    light_status(step.status == PVC_OK || step.number % 2);
#if PVC_COMMANDS
    send_command(step.steering);
#endif
}
