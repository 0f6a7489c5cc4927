// The serial port is standard input and output. The environment sets the rest:
//   SCRIPT      a file of the camera's doings, a word each: a frame's file, `short`, `none`,
//               `stall`, `absent`, `failing` or `slow` (for a start), or `repeat`. Then it ends.
//   LOOPS       end after this many calls of loop()
//   HEAP, PSRAM bytes of internal and of external RAM
//   SENSOR      its ID
//   CLOCK_STEP  microseconds that pass each time the clock is read, in place of real time
#include "sdk.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>

using namespace std::chrono;

static long setting(const char *name, long usual) {
    return getenv(name) ? atol(getenv(name)) : usual;
}

void note(const char *what, const char *format, ...) {
    char value[400];
    va_list values;
    va_start(values, format);
    vsnprintf(value, sizeof value, format, values);
    va_end(values);
    fprintf(stderr, "{\"%s\": %s}\n", what, value);
}

static void require(bool holds, const char *rule) {
    if (holds) return;
    fprintf(stderr, "broken rule: %s\n", rule);
    _exit(3);
}

const char *esp_err_to_name(esp_err_t) { return "ESP_ERR"; }

// Relaxed, like all the atomics here, so that they hide no race from the thread sanitizer.
static const std::memory_order RELAXED = std::memory_order_relaxed;
static thread_local int own_core = 1;
static thread_local int64_t busy_us;

int64_t esp_timer_get_time() {
    static const long step = setting("CLOCK_STEP", 0);
    static std::atomic<int64_t> stepped(0);
    if (!step) return duration_cast<microseconds>(steady_clock::now().time_since_epoch()).count();
    require(own_core == 1 || (busy_us += step) < 5000000, "core 0's idle task runs every 5 s");
    return stepped.fetch_add(step, RELAXED);
}

void vTaskDelay(TickType_t ticks) {
    if (own_core == 0) note("rest", "%u", ticks);
    busy_us = 0;
    std::this_thread::sleep_for(milliseconds(ticks));
}
void delay(uint32_t ms) { vTaskDelay(ms); }
void taskYIELD() { std::this_thread::yield(); }
UBaseType_t uxTaskGetStackHighWaterMark(TaskHandle_t) { return 4321; }

BaseType_t xTaskCreatePinnedToCore(void (*task)(void *), const char *, uint32_t, void *argument,
                                   UBaseType_t, TaskHandle_t *, BaseType_t core) {
    std::thread([=] { own_core = core, task(argument); }).detach();
    return pdPASS;
}

struct Queue {
    std::mutex lock;
    std::condition_variable changed;
    char item[32];
    size_t bytes;
    bool full;
};

QueueHandle_t xQueueCreate(UBaseType_t length, UBaseType_t item_bytes) {
    require(length == 1 && item_bytes <= sizeof Queue::item, "a queue holds one small item");
    Queue *queue = new Queue();
    queue->bytes = item_bytes;
    return queue;
}

// A wait runs out only while the script holds the camera up, however busy this computer is.
static std::atomic<bool> held_up(false);

static void hold_up() {
    held_up.store(true, RELAXED);
    vTaskDelay(1000);
    held_up.store(false, RELAXED);
}

static bool pass(Queue *queue, void *to, const void *from, bool fill, TickType_t wait) {
    std::unique_lock<std::mutex> held(queue->lock);
    while (!queue->changed.wait_until(held, system_clock::now() + milliseconds(wait),
                                      [=] { return queue->full != fill; }))
        if (!wait || held_up.load(RELAXED)) return false;
    if (queue->bytes) memcpy(to, from, queue->bytes);
    queue->full = fill;
    queue->changed.notify_all();
    return true;
}
BaseType_t xQueueSend(Queue *queue, const void *item, TickType_t wait) {
    return pass(queue, queue->item, item, true, wait);
}
BaseType_t xQueueReceive(Queue *queue, void *item, TickType_t wait) {
    return pass(queue, item, queue->item, false, wait);
}

static std::mutex heap_lock;
static size_t heap = setting("HEAP", 200000), least_heap = heap, psram = setting("PSRAM", 4000000);
static std::map<void *, std::pair<size_t *, size_t>> allocated;

void *heap_caps_aligned_alloc(size_t alignment, size_t size, uint32_t caps) {
    require(caps & MALLOC_CAP_8BIT, "memory for bytes is asked for as such");
    std::lock_guard<std::mutex> held(heap_lock);
    size_t *pool = caps & MALLOC_CAP_SPIRAM ? &psram : &heap;
    void *memory;
    if (size > *pool || posix_memalign(&memory, alignment, size)) return NULL;
    *pool -= size;
    allocated[memory] = {pool, size};
    least_heap = std::min(least_heap, heap);
    return memset(memory, 0xA5, size);
}
void *heap_caps_malloc(size_t size, uint32_t caps) { return heap_caps_aligned_alloc(16, size, caps); }
void heap_caps_free(void *memory) {
    std::lock_guard<std::mutex> held(heap_lock);
    if (memory) *allocated.at(memory).first += allocated.at(memory).second;
    free(memory);
}
size_t heap_caps_get_largest_free_block(uint32_t) { return heap; }
size_t heap_caps_get_minimum_free_size(uint32_t) {
    std::lock_guard<std::mutex> held(heap_lock);
    return least_heap;
}

static esp_log_level_t gpio_log = ESP_LOG_ERROR;
esp_log_level_t esp_log_level_get(const char *) { return gpio_log; }
void esp_log_level_set(const char *, esp_log_level_t level) { gpio_log = level; }

esp_err_t gpio_reset_pin(gpio_num_t) { return ESP_OK; }
esp_err_t gpio_set_direction(gpio_num_t, gpio_mode_t) { return ESP_OK; }
esp_err_t gpio_set_level(gpio_num_t pin, uint32_t level) {
    return note("level", "[%d, %u]", pin, level), ESP_OK;
}

static int lamp_pin, lamp_duty;
esp_err_t ledc_timer_config(const ledc_timer_config_t *) { return ESP_OK; }
esp_err_t ledc_channel_config(const ledc_channel_config_t *config) {
    require(config->channel && config->timer_sel, "the camera's clock has timer and channel 0");
    return lamp_pin = config->gpio_num, ESP_OK;
}
esp_err_t ledc_set_duty(ledc_mode_t, ledc_channel_t, uint32_t duty) {
    return lamp_duty = duty, ESP_OK;
}
esp_err_t ledc_update_duty(ledc_mode_t, ledc_channel_t) {
    return note("lamp", "[%d, %d]", lamp_pin, lamp_duty), ESP_OK;
}

esp_err_t uart_driver_install(uart_port_t, int rx_bytes, int, int, QueueHandle_t *, int) {
    return require(rx_bytes > 128, "a UART's buffer is larger than its FIFO"), ESP_OK;
}
esp_err_t uart_param_config(uart_port_t, const uart_config_t *config) {
    return note("baud", "%d", config->baud_rate), ESP_OK;
}
esp_err_t uart_set_pin(uart_port_t, int tx, int, int, int) { return note("tx", "%d", tx), ESP_OK; }
esp_err_t uart_set_baudrate(uart_port_t, uint32_t) { return ESP_OK; }
void uart_vfs_dev_use_driver(int) {}
int uart_read_bytes(uart_port_t, void *bytes, uint32_t count, TickType_t) {
    int waiting = 0;
    return ioctl(0, FIONREAD, &waiting) || !waiting ? 0 : ::read(0, bytes, count);
}
int uart_write_bytes(uart_port_t port, const void *bytes, size_t count) {
    if (port == UART_NUM_0) return ::write(1, bytes, count);
    for (size_t i = 0; i < count; i++) note("uart", "%d", ((const uint8_t *)bytes)[i]);
    return count;
}

static std::ifstream script(getenv("SCRIPT") ? getenv("SCRIPT") : "");
static std::string word;
static camera_config_t camera;
static camera_fb_t frame;
static bool running, has_interrupt_service;
static void *buffers[3];
static const size_t sizes[][2] = {{96, 96}, {160, 120}, {240, 240}, {320, 240}, {400, 296}, {640, 480}};

static size_t frame_bytes() {
    const size_t *size = sizes[camera.frame_size];
    return size[0] * size[1] * (camera.pixel_format == PIXFORMAT_RGB565 ? 2 : 1);
}
static std::atomic<bool> lent(false);

static const std::string &next_word() {
    if (word.empty() && !(script >> word)) _exit(0);
    if (word == "repeat") script.seekg(0) >> word;
    return word;
}

esp_err_t esp_camera_init(const camera_config_t *c) {
    require(!running, "the camera is stopped before it starts again");
    note("camera",
         "{\"pins\": [%d, %d, %d, %d, %d, %d, %d, %d], \"data\": [%d, %d, %d, %d, %d, %d, %d, %d], "
         "\"buffers\": %zu, \"latest\": %d, \"internal\": %d}",
         c->pin_pwdn, c->pin_reset, c->pin_xclk, c->pin_sccb_sda, c->pin_sccb_scl, c->pin_vsync,
         c->pin_href, c->pin_pclk, c->pin_d0, c->pin_d1, c->pin_d2, c->pin_d3, c->pin_d4, c->pin_d5,
         c->pin_d6, c->pin_d7, c->fb_count, c->grab_mode, c->fb_location);
    if (has_interrupt_service && gpio_log) note("log", "\"GPIO isr service already installed\"");
    has_interrupt_service = true;
    if (next_word() == "slow") word.clear(), hold_up();
    if (next_word() == "absent") return word.clear(), ESP_ERR_NOT_FOUND;
    if (next_word() == "failing") return word.clear(), ESP_FAIL;
    camera = *c;
    const uint32_t place = c->fb_location == CAMERA_FB_IN_PSRAM ? MALLOC_CAP_SPIRAM : 0;
    for (int i = 0; i < 3; i++)
        buffers[i] = heap_caps_malloc(i ? frame_bytes() : 30720, MALLOC_CAP_8BIT | (i ? place : 0));
    running = true;
    return buffers[0] && buffers[1] && buffers[2] ? ESP_OK : (esp_camera_deinit(), ESP_FAIL);
}

esp_err_t esp_camera_deinit() {
    require(!lent.load(RELAXED), "a frame goes back before the camera stops");
    gpio_uninstall_isr_service();  // as esp32-camera does in Arduino 2.0.17
    for (void *buffer : buffers) heap_caps_free(buffer);
    running = false;
    return ESP_OK;
}

camera_fb_t *esp_camera_fb_get() {
    require(running && !lent.load(RELAXED), "one frame at a time, from a running camera");
    const std::string name = next_word();
    word.clear();
    if (name == "stall") hold_up();
    if (name == "none" || name == "stall") return NULL;
    frame.width = sizes[camera.frame_size][0], frame.height = sizes[camera.frame_size][1];
    frame.len = frame_bytes();
    if (name == "short") frame.len /= 2;
    frame.buf = (uint8_t *)calloc(frame.len, 1);
    std::ifstream file(name, std::ios::binary);
    require(name == "short" || (file.read((char *)frame.buf, frame.len) && file.get() == EOF),
            "the frame's file is in the camera's mode");
    lent.store(true, RELAXED);
    return &frame;
}

void esp_camera_fb_return(camera_fb_t *returned) {
    require(lent.exchange(false, RELAXED), "a frame goes back once");
    free(returned->buf);
}

bool frame_is_lent() { return lent.load(RELAXED); }

camera_sensor_info_t *esp_camera_sensor_get_info(sensor_id_t *id) {
    static camera_sensor_info_t known[] = {{"OV2640", OV2640_PID}, {"OV3660", OV3660_PID},
        {"OV5640", OV5640_PID}, {"GC2145", GC2145_PID}, {"GC0308", GC0308_PID}};
    for (auto &info : known)
        if (info.pid == id->PID) return &info;
    return NULL;
}

// As in the driver, GalaxyCore's sensors refuse the calls for exposure.
static int expose(sensor_t *sensor, const char *what, int value) {
    if (sensor->id.PID == GC2145_PID || sensor->id.PID == GC0308_PID) return -1;
    return note(what, "%d", value), 0;
}

sensor_t *esp_camera_sensor_get() {
    static sensor_t sensor = {
        {(uint16_t)setting("SENSOR", OV2640_PID)},
        [](sensor_t *, int on) { return note("mirror", "%d", on), 0; },
        [](sensor_t *, int on) { return note("flip", "%d", on), 0; },
        [](sensor_t *, int at, int mask, int to) { return note("register", "[%d, %d]", at, to & mask), 0; },
        [](sensor_t *self, int on) { return expose(self, "automatic", on); },
        [](sensor_t *self, int to) { return expose(self, "exposure", to); }};
    return &sensor;
}

SerialPort Serial;
int SerialPort::read() {
    uint8_t byte;
    return uart_read_bytes(UART_NUM_0, &byte, 1, 0) == 1 ? byte : -1;
}
size_t SerialPort::write(const uint8_t *bytes, size_t count) { return ::write(1, bytes, count); }
void SerialPort::println(const char *text) { dprintf(1, "%s\r\n", text); }

// A program has either Arduino's two functions or ESP-IDF's one.
__attribute__((weak)) void setup();
__attribute__((weak)) void loop();
extern "C" __attribute__((weak)) void app_main();

int main() {
    if (app_main)
        for (app_main();;) pause();
    setup();
    for (long left = setting("LOOPS", -1); left; left--) loop();
    _exit(0);
}
