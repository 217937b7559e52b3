image: shop:latest
greeting: Welcome
annotations: {}
