// The chip without PyTorch: allocate, launch a kernel, record an event, and read the result.
// docs/reference/driver.md says how to build it.
#include <mapdrv.h>
#include <stdio.h>
#include <stdlib.h>

static void check(mapdrv_status status) {
  if (status == MAPDRV_SUCCESS) return;
  fprintf(stderr, "%s\n", mapdrv_last_error());
  exit(1);
}

// A kernel runs on its stream's thread. Only there do its operands have addresses to follow.
static void scale(const mapdrv_launch* launch) {
  const mapdrv_operand* vector = &launch->operands[0];
  float* values = vector->data;
  const float* factor = launch->args;
  for (int64_t i = 0; i < vector->sizes[0]; ++i) values[i * vector->strides[0]] *= *factor;
}

int main(void) {
  float values[] = {1, 2, 3, 4};
  const int64_t size = 4, stride = 1;
  const float factor = 2.5f;

  mapdrv_stream stream;
  void* on_device;
  check(mapdrv_stream_create(0, 0, MAPDRV_STREAM_PLAIN, &stream));
  check(mapdrv_malloc(0, sizeof values, &on_device));
  check(mapdrv_memcpy(stream, on_device, values, sizeof values, MAPDRV_BLOCKING));

  static const mapdrv_kernel kernel = {"Scale", scale};
  const mapdrv_operand vector = {.data = on_device,
                                 .sizes = &size,
                                 .strides = &stride,
                                 .ndim = 1,
                                 .dtype = MAPDRV_FLOAT32,
                                 .item_size = sizeof(float),
                                 .access = MAPDRV_UPDATE};
  const mapdrv_launch launch = {.kernel = &kernel,
                                .operands = &vector,
                                .operand_count = 1,
                                .args = &factor,
                                .args_size = sizeof factor};
  check(mapdrv_launch_kernel(stream, &launch));  // It returns at once.

  mapdrv_event done;
  check(mapdrv_event_create(false, &done));
  check(mapdrv_event_record(done, stream));
  check(mapdrv_event_synchronize(done));
  mapdrv_event_destroy(done);

  check(mapdrv_memcpy(stream, values, on_device, sizeof values, MAPDRV_BLOCKING));
  check(mapdrv_free(on_device));
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
}
