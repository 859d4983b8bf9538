obj-m := greeting.o
