// Lines of JSON on the serial port. Made by pvc.
#include "pvc_firmware.h"

namespace {

void send(const char *text, uint32_t length) { pvc_serial_write(text, length); }

// Sent whole where it fits, so that what other tasks print does not land inside it.
class Line {
  public:
    Line() {
        json.text = text;
        json.capacity = sizeof text - 1;  // with room for the line's end
        json.flush = send;
        json.brief = 1;  // at 115,200 baud a character takes 87 microseconds
    }

    ~Line() {
        text[json.length] = '\n';
        send(text, json.length + 1);
    }

    pvc_json json = {};

  private:
    char text[384];
};

}  // namespace

void pvc_report_boot(const char *error, const char *sensor) {
    send("\n", 1);  // a fresh line, whatever the boot loader left
    Line line;
    pvc_json *json = &line.json;
    pvc_json_open(json, NULL, '{');
    pvc_json_text(json, "model", PVC_NAME);
    pvc_json_text(json, "build_id", PVC_BUILD_ID);
    pvc_json_text(json, error ? "error" : "self_test", error ? error : "passed");
    pvc_json_text(json, "sensor", sensor);
    pvc_json_count(json, "cores", (uint32_t)pvc_engine_cores());
    pvc_json_count(json, "free_ram", pvc_free_ram());
    pvc_json_close(json, '}');
}

void pvc_report(const pvc_loop *loop) {
    Line line;
    pvc_loop_write_line(loop, &line.json);
}
