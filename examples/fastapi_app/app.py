"""An order and its confirmation mail, committed together or not at all.

export DATABASE_URL=sqlite+aiosqlite:///$PWD/shop.db SMTP_HOST=smtp.example.com
uvicorn app:app
"""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import sqlalchemy as sa
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import create_async_engine

from reach import AsyncReach, ErrorCode

orders = sa.Table(
    "orders",
    sa.MetaData(),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("email", sa.Text, nullable=False),
    sa.Column("item", sa.Text, nullable=False),
)


class Order(BaseModel):
    email: str
    item: str


@asynccontextmanager
async def lifespan(app):
    engine = create_async_engine(os.environ["DATABASE_URL"])
    async with engine.begin() as connection:
        await connection.run_sync(orders.metadata.create_all)
    # Entering starts the worker. Leaving lets deliveries in flight finish.
    async with AsyncReach(Path(__file__).with_name("reach.toml")) as reach:
        yield {"engine": engine, "reach": reach}
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.post("/orders", status_code=201)
async def place_order(order: Order, request: Request):
    async with request.state.engine.begin() as connection:
        inserted = await connection.execute(orders.insert().values(order.model_dump()))
        number = inserted.inserted_primary_key.number
        result = await request.state.reach.enqueue(
            to=order.email,
            template="order-confirmed",
            vars={"number": number, "item": order.item},
            connection=connection,
        )
        # Raising inside the block rolls the order back too.
        if not result and result.error.code is ErrorCode.INVALID_RECIPIENT:
            raise HTTPException(422, "That is not a mail address.")
        receipt = result.unwrap()
    return {"number": number, "queue_id": receipt.queue_id}
