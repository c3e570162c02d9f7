# [1 makefile]
# setup.py runs this, with TORCH and DRIVER set to the folders of those two.
CXXFLAGS ?= -O1
FLAGS = $(CXXFLAGS) -std=c++20 -fPIC -Wall -DNDEBUG -DAT_PER_OPERATOR_HEADERS
FLAGS += -isystem $(TORCH)/include -isystem $(DRIVER)/include
# [12 flags]
FLAGS += -isystem $(TORCH)/include/kineto
# [end]
LIBRARIES = -L$(TORCH)/lib -ltorch_cpu -lc10 -L$(DRIVER) -lmapdrv -Wl,-rpath,$(DRIVER)
# [17 rpath]
# On another machine, the driver's package lies beside ours.
LIBRARIES += -Wl,-rpath,'$$ORIGIN/../mapdevice/lib'
# [end]
OBJECTS = $(patsubst csrc/%.cpp,build/%.o,$(wildcard csrc/*.cpp))

build/libacme.so: $(OBJECTS)
	$(CXX) -shared $^ $(LIBRARIES) -Wl,--no-undefined -o $@

build/%.o: csrc/%.cpp build/precompiled.h.gch
	$(CXX) $(FLAGS) -include build/precompiled.h -MMD -MP -c $< -o $@

# Installing another PyTorch builds everything again.
build/precompiled.h.gch: csrc/precompiled.h $(TORCH)/version.py
	mkdir -p build && cp $< build/
	$(CXX) $(FLAGS) -x c++-header build/precompiled.h -o $@

-include $(OBJECTS:.o=.d)
