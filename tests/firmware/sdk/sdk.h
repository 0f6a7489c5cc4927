// The part of the ESP32's SDK that the firmware calls, on this computer's threads and pipes.
// Each of the SDK's header names leads here.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef int esp_err_t;
enum {
    ESP_FAIL = -1,
    ESP_OK,
    ESP_ERR_NO_MEM = 0x101,
    ESP_ERR_INVALID_SIZE = 0x104,
    ESP_ERR_NOT_FOUND,
    ESP_ERR_NOT_SUPPORTED,
    ESP_ERR_TIMEOUT,
    ESP_ERR_INVALID_RESPONSE
};
const char *esp_err_to_name(esp_err_t code);
int64_t esp_timer_get_time();

enum esp_log_level_t { ESP_LOG_NONE, ESP_LOG_ERROR };
esp_log_level_t esp_log_level_get(const char *tag);
void esp_log_level_set(const char *tag, esp_log_level_t level);

#define CONFIG_FREERTOS_HZ 1000
#define CONFIG_SPIRAM 1

#define MALLOC_CAP_8BIT (1 << 2)
#define MALLOC_CAP_DMA (1 << 3)
#define MALLOC_CAP_SPIRAM (1 << 10)
#define MALLOC_CAP_INTERNAL (1 << 11)
void *heap_caps_aligned_alloc(size_t alignment, size_t size, uint32_t caps);
void *heap_caps_malloc(size_t size, uint32_t caps);
void heap_caps_free(void *memory);
size_t heap_caps_get_largest_free_block(uint32_t caps);
size_t heap_caps_get_minimum_free_size(uint32_t caps);

typedef int BaseType_t;
typedef unsigned UBaseType_t;
typedef uint32_t TickType_t;
typedef void *TaskHandle_t;
typedef struct Queue *QueueHandle_t, *SemaphoreHandle_t;
#define pdPASS 1
#define portMAX_DELAY 0xFFFFFFFFu
#define pdMS_TO_TICKS(ms) (ms)
BaseType_t xTaskCreatePinnedToCore(void (*task)(void *), const char *name, uint32_t stack,
                                   void *argument, UBaseType_t priority, TaskHandle_t *handle,
                                   BaseType_t core);
void vTaskDelay(TickType_t ticks);
void taskYIELD();
UBaseType_t uxTaskGetStackHighWaterMark(TaskHandle_t task);
QueueHandle_t xQueueCreate(UBaseType_t length, UBaseType_t item_bytes);
BaseType_t xQueueSend(QueueHandle_t queue, const void *item, TickType_t wait);
BaseType_t xQueueReceive(QueueHandle_t queue, void *item, TickType_t wait);
#define xSemaphoreCreateBinary() xQueueCreate(1, 0)
#define xSemaphoreGive(semaphore) xQueueSend(semaphore, NULL, 0)
#define xSemaphoreTake(semaphore, wait) xQueueReceive(semaphore, NULL, wait)

enum gpio_num_t : int {};
enum gpio_mode_t { GPIO_MODE_OUTPUT };
esp_err_t gpio_reset_pin(gpio_num_t pin);
esp_err_t gpio_set_direction(gpio_num_t pin, gpio_mode_t mode);
esp_err_t gpio_set_level(gpio_num_t pin, uint32_t level);
extern "C" void gpio_uninstall_isr_service();

enum ledc_mode_t { LEDC_LOW_SPEED_MODE };
enum ledc_timer_t { LEDC_TIMER_0, LEDC_TIMER_1 };
enum ledc_channel_t { LEDC_CHANNEL_0, LEDC_CHANNEL_2 = 2 };
enum ledc_timer_bit_t { LEDC_TIMER_8_BIT = 8 };
struct ledc_timer_config_t {
    ledc_mode_t speed_mode;
    ledc_timer_bit_t duty_resolution;
    ledc_timer_t timer_num;
    uint32_t freq_hz;
};
struct ledc_channel_config_t {
    int gpio_num;
    ledc_mode_t speed_mode;
    ledc_channel_t channel;
    ledc_timer_t timer_sel;
};
esp_err_t ledc_timer_config(const ledc_timer_config_t *config);
esp_err_t ledc_channel_config(const ledc_channel_config_t *config);
esp_err_t ledc_set_duty(ledc_mode_t mode, ledc_channel_t channel, uint32_t duty);
esp_err_t ledc_update_duty(ledc_mode_t mode, ledc_channel_t channel);

typedef int uart_port_t;
#define UART_NUM_0 0
#define UART_NUM_1 1
#define UART_PIN_NO_CHANGE (-1)
enum { UART_DATA_8_BITS = 3, UART_STOP_BITS_1 = 1 };
struct uart_config_t {
    int baud_rate, data_bits, stop_bits;
};
esp_err_t uart_driver_install(uart_port_t port, int rx_bytes, int tx_bytes, int events,
                              QueueHandle_t *queue, int flags);
esp_err_t uart_param_config(uart_port_t port, const uart_config_t *config);
esp_err_t uart_set_pin(uart_port_t port, int tx, int rx, int rts, int cts);
esp_err_t uart_set_baudrate(uart_port_t port, uint32_t baud);
int uart_read_bytes(uart_port_t port, void *bytes, uint32_t count, TickType_t wait);
int uart_write_bytes(uart_port_t port, const void *bytes, size_t count);
void uart_vfs_dev_use_driver(int port);

enum pixformat_t { PIXFORMAT_RGB565, PIXFORMAT_GRAYSCALE };
enum framesize_t { FRAMESIZE_96X96, FRAMESIZE_QQVGA, FRAMESIZE_240X240, FRAMESIZE_QVGA,
                   FRAMESIZE_CIF, FRAMESIZE_VGA };
enum camera_fb_location_t { CAMERA_FB_IN_PSRAM, CAMERA_FB_IN_DRAM };
enum camera_grab_mode_t { CAMERA_GRAB_WHEN_EMPTY, CAMERA_GRAB_LATEST };
struct camera_config_t {
    int pin_pwdn, pin_reset, pin_xclk, pin_sccb_sda, pin_sccb_scl;
    int pin_d7, pin_d6, pin_d5, pin_d4, pin_d3, pin_d2, pin_d1, pin_d0;
    int pin_vsync, pin_href, pin_pclk, xclk_freq_hz;
    ledc_timer_t ledc_timer;
    ledc_channel_t ledc_channel;
    pixformat_t pixel_format;
    framesize_t frame_size;
    size_t fb_count;
    camera_fb_location_t fb_location;
    camera_grab_mode_t grab_mode;
};
struct camera_fb_t {
    uint8_t *buf;
    size_t len, width, height;
};
enum { OV2640_PID = 0x26, OV3660_PID = 0x3660, OV5640_PID = 0x5640 };
enum { GC2145_PID = 0x2145, GC0308_PID = 0x9B };
struct sensor_id_t {
    uint16_t PID;
};
struct camera_sensor_info_t {
    const char *name;
    uint16_t pid;
};
camera_sensor_info_t *esp_camera_sensor_get_info(sensor_id_t *id);
struct sensor_t {
    sensor_id_t id;
    int (*set_hmirror)(sensor_t *sensor, int on);
    int (*set_vflip)(sensor_t *sensor, int on);
    int (*set_reg)(sensor_t *sensor, int address, int mask, int value);
    int (*set_exposure_ctrl)(sensor_t *sensor, int automatic);
    int (*set_aec_value)(sensor_t *sensor, int value);
};
esp_err_t esp_camera_init(const camera_config_t *config);
esp_err_t esp_camera_deinit();
camera_fb_t *esp_camera_fb_get();
void esp_camera_fb_return(camera_fb_t *frame);
sensor_t *esp_camera_sensor_get();

struct SerialPort {
    void setRxBufferSize(size_t) {}
    void setTxBufferSize(size_t) {}
    void begin(unsigned long) {}
    int read();
    size_t write(const uint8_t *bytes, size_t count);
    void println(const char *text);
};
extern SerialPort Serial;
void delay(uint32_t ms);
void setup();
void loop();
extern "C" void app_main();

// Not the SDK's: a line of JSON on standard error, `{"what": VALUE}`, for a test to read.
__attribute__((format(printf, 2, 3))) void note(const char *what, const char *format, ...);
